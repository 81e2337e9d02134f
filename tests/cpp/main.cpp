#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

#include "jiffy/runtime.h"

int main(int argc, char** argv) {
  constexpr int skipped = 77;  // as CMakeLists.txt tells CTest
  const char* wanted = std::getenv("JIFFY_ISA");
  if (wanted != nullptr && std::string_view(wanted) != jiffy::instruction_set()) return skipped;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
