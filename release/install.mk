# make install and uninstall. The packages are made from the same list of files.
PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),,$(PREFIX))/etc
INSTALLED_BINARY ?= $(BUILD)/schedblame

install_root = $(DESTDIR)$(PREFIX)
installed_config = $(DESTDIR)$(SYSCONFDIR)/schedblame.conf
INSTALLED_UNIT := lib/systemd/system/schedblame.service
INSTALLED_MANUAL := share/man/man1/schedblame.1
# SOURCE:DESTINATION, below PREFIX.
INSTALLED_DATA := release/systemd/schedblame.service:$(INSTALLED_UNIT) \
	release/schedblame.1:$(INSTALLED_MANUAL) \
	release/schedblame.bash:share/bash-completion/completions/schedblame \
	$(foreach file,README.md CHANGELOG.md LICENSE $(wildcard docs/*.md),$(file):share/doc/schedblame/$(file)) \
	$(foreach file,release/schedblame.conf $(wildcard release/prometheus/* release/grafana/*),\
		$(file):$(file:release/%=share/schedblame/%))

.PHONY: install uninstall
install: $(INSTALLED_BINARY)
	install -D -m 755 $< "$(install_root)/bin/schedblame"
	@for pair in $(INSTALLED_DATA); do \
		install -D -m 644 "$${pair%:*}" "$(install_root)/$${pair#*:}" || exit; \
	done
	@sed -i -e 's|/etc/schedblame.conf|$(SYSCONFDIR)/schedblame.conf|' \
		-e 's|/usr/bin/schedblame|$(PREFIX)/bin/schedblame|' \
		-e 's|/usr/share/doc/schedblame|$(PREFIX)/share/doc/schedblame|' \
		"$(install_root)/$(INSTALLED_UNIT)" "$(install_root)/$(INSTALLED_MANUAL)"
	@[ -e "$(installed_config)" ] || install -D -m 644 release/schedblame.conf "$(installed_config)"

# A configuration that was edited stays, and so do recordings.
uninstall:
	@! cmp -s "$(install_root)/share/schedblame/schedblame.conf" "$(installed_config)" || \
		rm "$(installed_config)"
	rm -f "$(install_root)/bin/schedblame"
	@for pair in $(INSTALLED_DATA); do rm -f "$(install_root)/$${pair#*:}" || exit; done
	@for directory in "$(install_root)/share/schedblame" "$(install_root)/share/doc/schedblame"; do \
		[ ! -d "$$directory" ] || find "$$directory" -type d -empty -delete; \
	done
