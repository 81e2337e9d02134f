// A kernel that reads its input twice must stay in bounds if another thread writes in between.
// Here the write comes from the handler of a page fault, so that it always falls at the same point.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "backend/cpu/kernels/table.h"

namespace jiffy::kernels {
namespace {

const int64_t page = sysconf(_SC_PAGESIZE);
char* pages = nullptr;

void overwrite_first_element(int /*signal*/) {
  *reinterpret_cast<volatile int32_t*>(pages) = 0;
  mprotect(pages + page, page, PROT_READ);
}

template <class T>
void expect_argmax_in_range() {
  constexpr int writable = PROT_READ | PROT_WRITE;
  void* memory = mmap(nullptr, 3 * page, writable, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  pages = static_cast<char*>(memory);
  T* row = static_cast<T*>(memory);
  const int64_t length = 2 * page / int64_t{sizeof(T)};
  row[0] = row[length] = 1;  // A search that overruns stops at the second.
  mprotect(pages + page, page, PROT_NONE);

  struct sigaction action = {};
  struct sigaction previous = {};
  action.sa_handler = overwrite_first_element;
  sigaction(SIGSEGV, &action, &previous);
  int64_t place = -1;
  reduce_kernel(ReductionKind::argmax, dtype_of<T>)({&place, row, 1, length, 1, length, 1, 1});
  sigaction(SIGSEGV, &previous, nullptr);

  EXPECT_EQ(row[0], 0);
  EXPECT_GE(place, 0);
  EXPECT_LT(place, length);
  munmap(memory, 3 * page);
}

TEST(OverwrittenInput, ArgmaxStaysInRange) {
#ifndef __linux__
  GTEST_SKIP() << "other systems raise another signal";
#endif
  expect_argmax_in_range<int32_t>();
  expect_argmax_in_range<float>();
}

}  // namespace
}  // namespace jiffy::kernels
