TEST_PROGRAMS += $(BUILD)/tier

$(BUILD)/tier: tests/chains/tier.c | $(BUILD)/include
	$(link_test_program)

.PHONY: incidents
incidents: test-packages
	@+$(PARALLEL) $(HARNESS)
	@cd tests && $(PYTHON) -m incidents $(ARGS)

.PHONY: predictions
predictions: test-packages
	@+$(PARALLEL) $(HARNESS)
	@cd tests && $(PYTHON) -m predictions $(ARGS)
