// threadpoolctl finds a library by its file's name, and then by a symbol. Many packages have a
// module named `_core`, so jiffy/_threadpoolctl.py has it look for this.
extern "C" [[gnu::visibility("default")]] void jiffy_thread_pool() {}
