"""A script that reads a module of LLVM's text, and writes its object file.

Compiled functions run it in a process of their own, with the folder that holds llvmlite.
"""

import sys


def main() -> None:
    sys.path.append(sys.argv[1])
    from llvmlite import binding as llvm  # type: ignore[import-untyped]

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(opt=2, reloc="pic", codemodel="small")
    module = llvm.parse_assembly(sys.stdin.read())
    module.verify()
    sys.stdout.buffer.write(machine.emit_object(module))


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))
