// Views, writes and a gradient. docs/cpp.md shows this program, and how to build it.
#include <jiffy/jiffy.h>

#include <iostream>

int main() {
  using namespace jiffy;
  const Array x = reshape(arange(6.0), {2, 3});
  const Array column = index(x, {Slice{}, 0});  // x[:, 0], a view
  column += 10;
  const auto slope = grad([](const Array& w) { return sum(square(w)); });
  std::cout << slope(x) << '\n' << sum(x).item<float>() << '\n';
}
