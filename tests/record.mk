# The recorder's benchmarks. docs/cost.md and docs/accuracy.md have their figures.
BENCHES += bench-record bench-incidents bench-stalls

.PHONY: bench-record bench-incidents bench-stalls bench-quiet-hour
bench-record: harness $(BUILD)/recorder-feed
	$(PYTHON) tests/bench/recorder.py $(RECORD_SECONDS)

bench-incidents: harness
	$(PYTHON) tests/bench/incidents.py $(INCIDENT_SECONDS)

bench-stalls: harness
	$(PYTHON) tests/bench/stalls.py

bench-quiet-hour: harness
	$(PYTHON) tests/bench/quiet_hour.py $(MINUTES)

$(BUILD)/recorder-feed: $(BUILD)/obj/tests/bench/recorder_feed.o $(OBJECTS) $(EMBEDDED)
	$(MUSL_CC) $(MUSL_LDFLAGS) -o $@ $^

-include $(BUILD)/obj/tests/bench/recorder_feed.d
