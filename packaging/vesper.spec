# scripts/package.sh defines `laid_out` and `vesper_version`. The binary is built and stripped by then.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _binary_payload w6.xzdio
%global __requires_exclude_from ^/usr/share/doc/

Name: vesper
Version: %{vesper_version}
Release: 1
Summary: Sampling profiler for CPUs, NEC Vector Engines and CUDA GPUs
License: MIT
Prefix: /usr

%description
Vesper records what every CPU thread, Vector Engine thread and CUDA streaming
multiprocessor did, on one clock, into one OTF2 trace. The program needs no
recompiling.

%install
mkdir -p %{buildroot}
cp -a %{laid_out} %{buildroot}/usr
gzip -9n %{buildroot}/usr/share/man/*/*

%files
/usr/bin/vesper
/usr/include/vesper.*
/usr/lib/systemd/system/vesper.service
/usr/share/bash-completion/completions/vesper
/usr/share/fish/vendor_completions.d/vesper.fish
/usr/share/zsh/site-functions/_vesper
%doc /usr/share/doc/vesper
%doc /usr/share/man/*/*
