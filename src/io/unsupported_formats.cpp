#include "io/unsupported_formats.h"

#include <utility>

namespace jiffy::io {

std::string likeness(std::string_view start) {
  constexpr const char* pickle = "a pickle, and Jiffy never unpickles a file";
  constexpr const char* page = "a web page; the download may have failed";
  // A signature comes before any that it starts with.
  constexpr std::pair<std::string_view, const char*> formats[] = {
      {"\x80\x02\x8A\x0A\x6C\xFC\x9C\x46",
       "a PyTorch file (.pt or .pth), which is a pickle, and Jiffy never unpickles a file; "
       "convert it with safetensors.torch.save_file(torch.load(path), new_path)"},
      {"\x80", pickle},
      {"(dp", pickle},
      {"(lp", pickle},
      {"cnumpy", pickle},
      {"ccopy", pickle},
      {"\x1F\x8B", "a gzip file (.gz); unpack it, or in Python pass gzip.open(path)"},
      {"BZh", "a bzip2 file; unpack it, or in Python pass bz2.open(path)"},
      {"\xFD"
       "7zXZ",
       "an xz file; unpack it, or in Python pass lzma.open(path)"},
      {"\x28\xB5\x2F\xFD", "a Zstandard file; unpack it"},
      {"PK\x03\x04", "a zip archive, such as a .npz file or a PyTorch file (.pt or .pth)"},
      {"\x89HDF", "an HDF5 file"},
      {"GGUF", "a GGUF file"},
      {"PAR1", "a Parquet file"},
      {"ARROW1", "an Arrow file"},
      {"MATLAB", "a MATLAB file"},
      {"version ", "a Git LFS pointer; run `git lfs pull`"},
      {"<!", page},
      {"<html", page}};
  for (const auto& [signature, description] : formats) {
    if (start.starts_with(signature)) return std::string(", like ") + description;
  }
  return "";
}

}  // namespace jiffy::io
