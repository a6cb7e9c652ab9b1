OPCONFORM ?= opconform
CFLAGS ?= -O2 -Wall -Wextra

.PHONY: run
.DELETE_ON_ERROR:

run: libkernels.so
	$(OPCONFORM) run ./libkernels.so

libkernels.so: kernels.c opconform.h
	$(CC) $(CFLAGS) -shared -fPIC kernels.c -o $@ -lm

opconform.h:
	$(OPCONFORM) header > $@
