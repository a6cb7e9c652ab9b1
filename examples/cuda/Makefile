OPCONFORM ?= opconform
NVCC ?= nvcc
NVCCFLAGS ?= -O2 -arch=native

.PHONY: run
.DELETE_ON_ERROR:

run: libkernels.so
	$(OPCONFORM) run ./libkernels.so

libkernels.so: kernels.cu opconform.h
	$(NVCC) $(NVCCFLAGS) -shared -Xcompiler -fPIC kernels.cu -o $@

opconform.h:
	$(OPCONFORM) header > $@
