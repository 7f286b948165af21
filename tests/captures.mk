# The real captures that tests/captures replays. docs/capture-format.md says when to make them again.
.PHONY: captures capture-answers
captures: test-packages
	@+$(PARALLEL) $(HARNESS)
	@cd tests && $(PYTHON) -m captures record

capture-answers: $(BUILD)/schedblame
	@cd tests && $(PYTHON) -m captures answer
