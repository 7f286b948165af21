# make release-test: what is too slow for every `make test`. docs/install.md says what it covers.
.PHONY: release-test man rules
release-test:
	@sh tests/install.sh tests/packages/harness.txt tests/release/packages.txt
	@+$(MAKE) --no-print-directory release
	@+$(PARALLEL) $(HARNESS) $(BUILD)/tier cross CROSS_PROGRAMS="load outbox why-plant planted planted-fp \
		confine-probe"
	@SUITE=release/slow $(PYTHON) tests/run.py $(or $(ONLY),release.slow)

# After a change to any --help.
man: $(BUILD)/schedblame
	$(PYTHON) tests/release/manual.py $< release/schedblame.1

# After a change to release/prometheus.
rules:
	sh release/kubernetes/prometheusrule.sh >release/kubernetes/monitoring/prometheusrule.yaml
