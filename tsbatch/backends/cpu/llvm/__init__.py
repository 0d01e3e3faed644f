"""The only code that writes LLVM instructions itself."""
