// Calling machine code.
#pragma once

#include "backend/cpu/native/frame.h"
#include "backend/cpu/native/object_file.h"
#include "compiler/machine_code.h"

namespace jiffy::cpu::native {

class LoadedCode final : public compiler::MachineCode {
 public:
  LoadedCode(std::shared_ptr<const LoadedObject> object, const std::string& name)
      : object_(std::move(object)),
        function_(reinterpret_cast<Frame::Function>(object_->find(name))) {}

  void run(const compiler::Linkage& linkage, compiler::Pacer& pacer, int64_t& node) const override;

 private:
  std::shared_ptr<const LoadedObject> object_;
  Frame::Function function_;
};

}  // namespace jiffy::cpu::native
