// The polynomials behind the approximations.
//
// Each is a minimax fit: the Remez exchange in 60-digit arithmetic (mpmath) on 500 Chebyshev points
// of the stated interval, weighted to minimise the relative error of the whole right-hand side.
// The weight of `erf_outer` has a floor, to keep the fit tame where erf is nearly 1.
//
// Errors are relative, measured in exact arithmetic after rounding the coefficients, and given in
// units of the type's epsilon. The constant term comes first.
#pragma once

#include "core/isa.h"

namespace jiffy::functions::inline JIFFY_ISA::math::detail {

template <class T>
struct Coefficients;

template <>
struct Coefficients<float> {
  /// exp(r) = 1 + r + r^2 P(r) for |r| <= 0.347, relative to exp(r) - 1. Error 0.148.
  static constexpr float exp[] = {0.49999997F, 0.16666543F, 0.0416672F, 0.008366596F,
                                  0.0013882514F};
  /// log(1 + f) = f + f^2 P(f) for -0.293 <= f <= 0.415. Error 0.277.
  static constexpr float log[] = {-0.4999999F,  0.33333954F, -0.25001726F, 0.19961807F,
                                  -0.16571215F, 0.14921972F, -0.14303224F, 0.08716289F};
  /// sin(r) = r + r^3 P(r^2) for |r| <= 0.7974. Error 0.052.
  static constexpr float sin[] = {-0.16666654F, 0.008332088F, -0.00019505263F};
  /// cos(r) = 1 + r^2 P(r^2) for |r| <= 0.7974. Error 0.026.
  static constexpr float cos[] = {-0.5F, 0.041666616F, -0.0013886541F, 2.437055e-05F};
  /// tan(r) = r + r^3 P(r^2) for |r| <= 0.7974. Error 0.207.
  static constexpr float tan[] = {0.33333114F,  0.1333991F,    0.053318765F,
                                  0.024761891F, 0.0025858774F, 0.0097023165F};
  /// asin(s) = s + s^3 P(s^2) for |s| <= 0.5. Error 0.050.
  static constexpr float asin[] = {0.16666752F, 0.074952975F, 0.04547036F, 0.024179578F,
                                   0.04216621F};
  /// atan(t) = t + t^3 P(t^2) for |t| <= 0.5. Error 0.069.
  static constexpr float atan[] = {-0.33333233F, 0.19994226F, -0.14175011F, 0.1016002F,
                                   -0.051326066F};
  /// erf(x) = x + x P(x^2) for |x| <= 1. Error 0.023.
  static constexpr float erf_inner[] = {0.12837917F,  -0.37612626F,    0.112835854F,  -0.026853813F,
                                        0.005188328F, -0.00080101966F, 7.8538724e-05F};
  /// erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= 4. Error 0.234.
  static constexpr float erf_outer[] = {-1.8496056F,   -2.6389577F,  -0.84323925F,
                                        -0.040977534F, 0.008957792F, -0.0011201138F};
};

template <>
struct Coefficients<double> {
  /// exp(r) = 1 + r + r^2 P(r) for |r| <= 0.347, relative to exp(r) - 1. Error 0.004.
  static constexpr double exp[] = {0.5,
                                   0.16666666666666677,
                                   0.041666666666666505,
                                   0.008333333333321586,
                                   0.001388888888896304,
                                   0.00019841269886268796,
                                   2.4801587171623343e-05,
                                   2.7557244036366937e-06,
                                   2.7557403070073287e-07,
                                   2.5109107139408757e-08,
                                   2.087530763323744e-09};
  /// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2) for |s| <= 0.1716. Error 0.009.
  static constexpr double log[] = {0.6666666666666734,  0.39999999999413577, 0.28571428742657506,
                                   0.22222198543129887, 0.18183566003901003, 0.15314004810828413,
                                   0.1479643429216778};
  /// sin(r) = r + r^3 P(r^2) for |r| <= 0.7854. Error 0.048.
  static constexpr double sin[] = {-0.1666666666666663,     0.008333333333322118,
                                   -0.0001984126982958973,  2.755731362143791e-06,
                                   -2.5050747769544308e-08, 1.5896230488411814e-10};
  /// cos(r) = 1 + r^2 P(r^2) for |r| <= 0.7854. Error 0.019.
  static constexpr double cos[] = {-0.5,
                                   0.04166666666666647,
                                   -0.0013888888888862001,
                                   2.4801587284095194e-05,
                                   -2.7557313117420816e-07,
                                   2.0875582141511797e-09,
                                   -1.1353281884828148e-11};
  /// tan(r) = r + r^3 P(r^2) for |r| <= 0.7854. Error 0.092.
  static constexpr double tan[] = {
      0.3333333333333278,      0.1333333333341429,     0.05396825392682686,
      0.021869489605201745,    0.008863219217518585,   0.0035922886014231633,
      0.0014547608438283295,   0.0005950527386267198,  0.0002224149915512016,
      0.00013645328920237264,  -2.628439703201479e-05, 8.93587435563078e-05,
      -4.4825959559134894e-05, 2.0851066078789234e-05};
  /// asin(s) = s + s^3 P(s^2) for |s| <= 0.5. Error 0.073.
  static constexpr double asin[] = {
      0.16666666666665408,  0.07500000000336972,  0.044642856828359556,  0.03038195913578422,
      0.0223717580773882,   0.017359704367297387, 0.013885239343844143,  0.01216918613685622,
      0.006528086274617314, 0.019527959058288188, -0.016223768595228456, 0.031911935389528114};
  /// atan(t) = t + t^3 P(t^2) for |t| <= 0.5. Error 0.022.
  static constexpr double atan[] = {
      -0.3333333333333298,   0.19999999999903173, -0.14285714276390887, 0.11111110659831401,
      -0.09090896249138171,  0.07692073975116676, -0.06663811201366349, 0.05858302558491471,
      -0.051220208020244455, 0.04186543596874067, -0.02743554095742349, 0.01011723765871074};
  /// erf(x) = x + x P(x^2) for |x| <= 1. Error 0.132.
  static constexpr double erf_inner[] = {
      0.12837916709551256,    -0.3761263890318352,     0.11283791670944185,
      -0.026866170643111503,  0.0052239776061187735,   -0.0008548325929328579,
      0.0001205529357731298,  -1.4924712309853562e-05, 1.6447131668361956e-06,
      -1.620631451214947e-07, 1.3710983726456885e-08,  -7.779474861148788e-10};
  /// erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= 6. Error 0.549.
  static constexpr double erf_outer[] = {
      -1.849605509933249,     -2.638967514234591,      -0.8431072563691812,
      -0.04156109782777408,   0.010033823150807525,    -0.0019778889640797866,
      0.00023726911464060476, 2.641964936359336e-05,   -2.742360313464801e-05,
      9.9638529516765e-06,    -2.4076288460073864e-06, 3.937086911112608e-07,
      -3.562289629970416e-08, -3.275874606804493e-10,  4.5296704499197605e-10,
      -3.471995868702277e-11};
};

/// Doubles with only the precision that the float `pow` needs. Errors are in float epsilons.
struct PowCoefficients {
  /// log2((1 + s) / (1 - s)) = s P(s^2) for |s| <= 0.1716. Error 0.00004.
  static constexpr double log2[] = {2.8853900817901, 0.9617966733235827, 0.5770835886382568,
                                    0.4116724873373161, 0.34073458933117967};
  /// 2^r = P(r) for |r| <= 0.5. Error 0.02.
  static constexpr double exp2[] = {
      1.0000000005543304,   0.693147205737698,     0.24022646890205146,   0.05550328776929533,
      0.009618488996322947, 0.0013399931045552666, 0.00015345800179278712};
};

}  // namespace jiffy::functions::inline JIFFY_ISA::math::detail
