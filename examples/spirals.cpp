// Trains a small network to tell three spirals apart, from C++ alone. Usage: spirals [STEPS]
//
// Link it with jiffy::jiffy, as docs/cpp.md shows. It fails if the network has not learnt.
#include <jiffy/jiffy.h>

#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <numbers>
#include <string>
#include <string_view>

namespace {

using namespace jiffy;

constexpr int64_t classes = 3;
constexpr int64_t hidden = 64;
constexpr int64_t batch = 64;

struct Samples {
  Array points;
  Array labels;
};

Samples draw(const random::Generator& rng, int64_t count) {
  const Array labels = rng.integers(0, classes, {count});
  const Array radius = 0.1 + 0.9 * rng.random({count});
  const Array angle =
      labels * (2 * std::numbers::pi / classes) + 6 * radius + 0.25 * rng.standard_normal({count});
  return {stack(Arrays{radius * cos(angle), radius * sin(angle)}, 1), labels};
}

// A weight and a bias for each layer.
Arrays new_network(const random::Generator& rng) {
  const int64_t sizes[] = {2, hidden, hidden, classes};
  Arrays parameters;
  for (size_t i = 1; i < std::size(sizes); ++i) {
    const double scale = std::sqrt(2 / static_cast<double>(sizes[i - 1]));
    parameters.push_back(scale * rng.standard_normal({sizes[i - 1], sizes[i]}));
    parameters.push_back(zeros({sizes[i]}));
  }
  return parameters;
}

Array logits_of(const Arrays& network, Array x) {
  for (size_t i = 0; i < network.size(); i += 2) {
    x = matmul(i == 0 ? x : maximum(x, 0), network[i]) + network[i + 1];
  }
  return x;
}

Array cross_entropy(const Array& logits, const Array& labels) {
  return -mean(take_along_axis(log_softmax(logits, 1), reshape(labels, {-1, 1}), 1));
}

void show_progress(int64_t step, int64_t steps, float loss) {
  constexpr int width = 40;
  const std::string bar(static_cast<size_t>(width * step / steps), '#');
  std::fprintf(stderr, "\r[%-*s] %3d%%  loss %.4f%s", width, bar.c_str(),
               static_cast<int>(100 * step / steps), loss, step == steps ? "\n" : "");
}

bool train(int64_t steps) {
  const random::Generator rng(0);
  const Arrays network = new_network(rng);
  optim::AdamW optimizer(network, {.weight_decay = 1e-3},
                         optim::warmup_schedule(optim::cosine_decay(1e-2, steps), steps / 20));

  // The draws, the gradients, the schedule and the update are replayed as one program.
  const Compiled update = compile([&](const Arrays&) {
    const Samples samples = draw(rng, batch);
    const auto [loss, gradients] = value_and_grad([&](const Arrays& parameters) {
      return cross_entropy(logits_of(parameters, samples.points), samples.labels);
    })(network);
    optimizer.step(optim::clip_grad_norm(gradients, 1).gradients);
    return Arrays{loss};
  });

  const auto start = std::chrono::steady_clock::now();
  for (int64_t step = 1; step <= steps; ++step) {
    const Array loss = update({})[0];
    if (step % 100 == 0 || step == steps) show_progress(step, steps, loss.item<float>());
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  const Samples unseen = draw(rng, 10'000);
  const Array guesses = argmax(logits_of(network, unseen.points), 1);
  const auto accuracy = mean(equal(guesses, unseen.labels)).item<float>();
  std::printf("Accuracy %.1f%% on unseen points, at %.0f us per step\n", 100 * accuracy,
              time.count() / static_cast<double>(steps));
  return accuracy > 0.95F;
}

}  // namespace

int main(int count, char** arguments) try {
  int64_t steps = 0;
  const std::string_view text = count > 1 ? arguments[1] : "3000";
  const char* const end = text.data() + text.size();
  if (count > 2 || std::from_chars(text.data(), end, steps).ptr != end || steps < 1) {
    std::fputs("usage: spirals [STEPS]\n", stderr);
    return 2;
  }
  return train(steps) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "spirals: %s\n", error.what());
  return 1;
}
