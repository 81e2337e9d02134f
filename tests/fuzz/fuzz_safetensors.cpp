// The fuzz target for safetensors files, and the JSON in them.
#include "harness.h"

namespace jiffy::fuzz {

// Bytes may follow the last array, since a stream cannot tell whether any do.
Contents read(io::Source& source) { return io::read_safetensors(source, false); }

void write(io::Sink& sink, const Contents& contents) { io::write_safetensors(sink, contents); }

LengthField length_field(std::string_view) { return {0, 8}; }

std::vector<std::string> odd_samples() {
  const auto file = [](const std::string& header) {
    return io::encode_length(header.size(), 8) + header + "0123456789abcdef";
  };
  return {file(R"({"__metadata__":{"k":"\n\u00e9\ud83d\ude00","é":"€😀"}})"),
          file(R"({"b":{"dtype":"I16","shape":[2],"data_offsets":[1,5]},"__metadata__":null,)"
               R"("a":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}})"),
          file(R"({"":{"more":{"of":[null,true,-1.5e3,"any",{}]},)"
               R"("dtype":"F64","shape":[0,4294967296],"data_offsets":[0,0]}})")};
}

bool has_dtype(DType dtype) { return dtype != complex128; }

}  // namespace jiffy::fuzz
