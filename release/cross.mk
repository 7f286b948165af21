# make cross: $(BUILD)/aarch64/schedblame on x86-64, and the reverse. It needs lld. That processor's
# musl, libgcc and kernel headers are Debian's, unpacked into a cache; SYSROOT names another.
OTHER_MACHINE := $(filter-out $(MACHINE),x86_64 aarch64)
CROSS_BUILD := $(BUILD)/$(OTHER_MACHINE)
CROSS_PROGRAMS ?= schedblame
# Asked once, and only by a recipe, since the answer may take a download.
SYSROOT ?= $(eval SYSROOT := $(shell cd tests && $(PYTHON) -c \
	'from harness.mirror import sysroot; print(sysroot("$(OTHER_MACHINE)"))'))$(SYSROOT)
unexport SYSROOT

# char is signed where the tests run. Pointer authentication is what distributions turn on.
CROSS_FLAGS_aarch64 := -fsigned-char -mno-outline-atomics -mbranch-protection=pac-ret
cross_cc = $(CLANG) --target=$(OTHER_MACHINE)-linux-$(1) --sysroot=$(SYSROOT) -fuse-ld=lld \
	-Qunused-arguments $(CROSS_FLAGS_$(OTHER_MACHINE))
cross_musl = $(SYSROOT)/usr/$(1)/$(OTHER_MACHINE)-linux-musl
cross_libgcc = $(wildcard $(SYSROOT)/usr/lib/gcc/$(OTHER_MACHINE)-linux-gnu/*)
# aarch64's code is larger, and takes -Oz and link-time optimisation to stay under 1.25 MiB.
CROSS_MUSL_CC = $(call cross_cc,musl) -flto -fomit-frame-pointer -Wl,-O2,--icf=safe -nostdlibinc \
	-isystem $(call cross_musl,include) \
	$(foreach directory,$(call cross_musl,lib) $(cross_libgcc),-B$(directory) -L$(directory))

.PHONY: cross
cross: $(BTF_TOOL)
	$(if $(SYSROOT),,$(error Debian's packages for $(OTHER_MACHINE) could not be downloaded))
	@+$(MAKE) --no-print-directory BUILD=$(CROSS_BUILD) MACHINE=$(OTHER_MACHINE) \
		BTF_TOOL=$(BTF_TOOL) KERNEL_HEADERS=$(SYSROOT)/usr/include MUSL_CC='$(CROSS_MUSL_CC)' \
		SMALLEST=-Oz FASTEST=-Os GLIBC_CC='$(call cross_cc,gnu)' $(addprefix $(CROSS_BUILD)/,$(CROSS_PROGRAMS))
