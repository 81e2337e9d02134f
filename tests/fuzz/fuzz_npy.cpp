// The fuzz target for .npy files.
#include "harness.h"

namespace jiffy::fuzz {

Contents read(io::Source& source) { return {{{"", io::read_npy(source)}}}; }

void write(io::Sink& sink, const Contents& contents) {
  io::write_npy(sink, contents.arrays.at(0).second);
}

LengthField length_field(std::string_view file) {
  const bool is_version_1 = file.size() > 6 && file[6] == 1;
  return {8, is_version_1 ? size_t{2} : size_t{4}};
}

std::vector<std::string> odd_samples() {
  const auto version_2 = [](const std::string& header) {
    // Data to spare, so that a changed shape still loads.
    return std::string("\x93NUMPY\2") + '\0' + io::encode_length(header.size(), 4) + header +
           std::string(256, 'a');
  };
  return {version_2("{u'descr': u'>c8', u'fortran_order': True, u'shape': (1L, 2L), }"),
          version_2(R"({"shape":(),"fortran_order":False,"descr":">h"})"),
          version_2("{'descr': 'float64', 'fortran_order': True, 'shape': (3, 0, 4294967296)}")};
}

bool has_dtype(DType) { return true; }

}  // namespace jiffy::fuzz
