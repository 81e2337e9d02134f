// What jiffy.nn and jiffy.optim call.
#include "jiffy/training.h"

#include "binder.h"
#include "ops/optimizers.h"
#include "subjects.h"
#include "tree.h"

namespace jiffy::python {
namespace {

using AnyTree = Typed<"Any">;

nn::Reduce to_reduce(const char* operation, const std::string& name) {
  if (name == "mean") return nn::Reduce::mean;
  if (name == "sum") return nn::Reduce::sum;
  if (name == "none") return nn::Reduce::none;
  fail<ValueError>(operation, ": reduction must be 'mean', 'sum' or 'none', got '", name, "'");
}

void bind_losses(const Scope& scope) {
  scope.def("_mse_loss(pred, target, reduction, /)", "See nn.mse_loss.",
            [](const Array& prediction, const Operand& target, const std::string& reduction) {
              return nn::mse_loss(prediction, target, to_reduce("mse_loss", reduction));
            });
  scope.def("_huber_loss(pred, target, delta, reduction, /)", "See nn.huber_loss.",
            [](const Array& prediction, const Operand& target, double delta,
               const std::string& reduction) {
              return nn::huber_loss(prediction, target, delta, to_reduce("huber_loss", reduction));
            });
}

void bind_adamw(const Scope& scope) {
  scope.def("_adamw_options(lr, beta1, beta2, eps, weight_decay, /)", "The options, checked.",
            [](double lr, double beta1, double beta2, double eps, double weight_decay) {
              return optim::pack_options({lr, beta1, beta2, eps, weight_decay});
            });
  scope.def("_adamw_moments(model, /)", "A tree of zeros, one for each parameter.",
            [](const AnyTree& model) -> AnyTree {
              const Tree tree("AdamW", model.get());
              std::vector<Array> moments = tree.arrays(false);
              if (moments.empty()) fail<ValueError>("AdamW: the model has no trainable parameters");
              for (Array& moment : moments) moment = optim::new_moment(moment);
              return {tree.rebuild_gradients(moments)};
            });
  scope.def("_adamw_step(model, grads, first, second, options, steps, /)", "See AdamW.step.",
            [](const AnyTree& model, const AnyTree& gradients, const AnyTree& first,
               const AnyTree& second, const Array& options, const Array& steps) {
              const Tree tree("AdamW.step", model.get());
              const std::vector<Array> terms = tree.matching_arrays(gradients.get(), "gradients");
              optim::adamw_step(
                  tree.arrays(false), terms,
                  {tree.matching_arrays(first.get(), "optimiser's moments"),
                   tree.matching_arrays(second.get(), "optimiser's moments"), options, steps});
            });
}

}  // namespace

void bind_training(PyObject* module) {
  const Scope scope(module);
  bind_losses(scope);
  bind_adamw(scope);
  scope.def("_polyak(target, source, tau, /)", "See optim.polyak.",
            [](const AnyTree& target, const AnyTree& source, double tau) {
              const Tree tree("polyak", target.get(), Tree::Leaves::all_floats);
              const std::vector<Array> sources = tree.matching_arrays(source.get(), "two models");
              if (Tree("polyak", source.get(), Tree::Leaves::all_floats).leaves().size() >
                  sources.size()) {
                fail<ValueError>("polyak: the source has arrays that the target lacks");
              }
              optim::polyak(tree.arrays(false), sources, tau);
            });
  scope.def(
      "_clip_grad_norm(grads, max_norm, /)", "See optim.clip_grad_norm.",
      [](const AnyTree& gradients, double max_norm) -> Typed<"tuple[Any, Array]"> {
        const Tree tree("clip_grad_norm", gradients.get());
        const optim::ClippedGradients clipped = optim::clip_grad_norm(tree.arrays(true), max_norm);
        return {pack(tree.rebuild(clipped.gradients), wrap(clipped.norm))};
      });
}

}  // namespace jiffy::python
