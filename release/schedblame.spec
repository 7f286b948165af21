# Wraps the files that release/package.sh has staged. RHEL 8.0's rpm reads xz, but not zstd.
%global _binary_payload w6.xzdio
%global _binary_filedigest_algorithm 8
%global _buildhost reproducible
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global _build_id_links none
%global debug_package %{nil}
%global __os_install_post %{nil}

Name: schedblame
Version: %{staged_version}
Release: 1
Summary: Names the workload that delayed another on a CPU
License: MIT
AutoReqProv: no

%description
schedblame tells who ran while a container or a service waited for a CPU.
It is one static binary. Its recorder, schedblame.service, is not started
until it is enabled.

%install
cp -a %{staged}/. %{buildroot}

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload && systemctl try-restart schedblame.service || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now schedblame.service || :
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
%config(noreplace) /etc/schedblame.conf
/usr/bin/schedblame
/usr/lib/systemd/system/schedblame.service
/usr/share/bash-completion/completions/schedblame
/usr/share/schedblame
%dir /usr/share/doc/schedblame
%license /usr/share/doc/schedblame/LICENSE*
%doc /usr/share/doc/schedblame/README.md
%doc /usr/share/doc/schedblame/CHANGELOG.md
%doc /usr/share/doc/schedblame/docs
%doc /usr/share/man/man1/schedblame.1.gz
