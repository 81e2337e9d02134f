// Loss functions.
#include "core/element_types.h"
#include "core/fail.h"
#include "core/promotion.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/reductions.h"
#include "jiffy/training.h"
#include "ops/elementwise/elementwise.h"

namespace jiffy::nn {
namespace {

// Applies `penalty` to the errors. Half precision is widened first, and rounded once at the end.
template <class Penalty>
Array loss(const char* operation, const Array& prediction, const Operand& target, Reduce reduce,
           const Penalty& penalty) {
  if (!target.shape().empty() && target.shape() != prediction.shape()) {
    fail<ValueError>(operation, ": the prediction has shape ", prediction.shape(),
                     ", but the target has shape ", target.shape());
  }
  const DType dtype = floating(result_type(prediction, target));
  const Array each = penalty(subtract(astype(prediction, computed_as(dtype), false), target));
  return astype(reduce == Reduce::mean  ? mean(each)
                : reduce == Reduce::sum ? sum(each)
                                        : each,
                dtype, false);
}

}  // namespace

Array mse_loss(const Array& prediction, const Operand& target, Reduce reduce) {
  return loss("mse_loss", prediction, target, reduce,
              [](const Array& error) { return square(error); });
}

Array huber_loss(const Array& prediction, const Operand& target, double delta, Reduce reduce) {
  if (!(delta > 0)) fail<ValueError>("huber_loss: delta must be positive, got ", delta);
  return loss("huber_loss", prediction, target, reduce,
              [delta](const Array& error) { return huber(error, delta); });
}

}  // namespace jiffy::nn
