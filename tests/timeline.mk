TEST_PROGRAMS += $(BUILD)/wakers

$(BUILD)/wakers: tests/timeline/wakers.c | $(BUILD)/include
	$(link_test_program)

.PHONY: wakers
wakers: test-packages
	@sh tests/install.sh tests/timeline/packages.txt
	@+$(PARALLEL) $(HARNESS) $(BUILD)/wakers
	@cd tests && $(PYTHON) -m timeline.against_perf $(ARGS)
