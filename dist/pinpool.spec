# SPDX-License-Identifier: MIT
# For Enterprise Linux 9 and 10. "make rpm" fills in the version. DKMS comes
# from EPEL.

Name:           pinpool
Version:        %{pinpool_version}
Release:        1%{?dist}
Summary:        Pinned, shared host memory for GPU programs
License:        MIT
Source0:        pinpool-%{version}.tar.gz
BuildRequires:  gcc make pkgconf-pkg-config kmod-devel libsmartcols-devel
# These two make the library's manual pages, with the kernel's own kernel-doc.
BuildRequires:  kernel-devel perl-interpreter
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Suggests:       %{name}-dkms

%global about %{expand:
pinpool hands out huge-paged, pinned host memory that processes share. The
kernel counts the references, so a killed process leaks nothing.}
%global dkms_args -m pinpool -v %{version} --rpm_safe_upgrade
# The static library must hold real code, not the compiler's own form of it.
%global _lto_cflags %{nil}

%description %{about}

This package has the programs that show and manage pools, and their systemd
units.

%package libs
Summary:        Pinned, shared host memory for GPU programs - library

%description libs %{about}

This package has the shared library, which also works without the module.

%package devel
Summary:        Pinned, shared host memory for GPU programs - development files
License:        MIT AND GPL-2.0-only WITH Linux-syscall-note
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel %{about}

This package has the headers, the manual pages, the static library, and the
files for pkg-config and CMake.

%package dkms
Summary:        Pinned, shared host memory for GPU programs - kernel module
License:        GPL-2.0-only
BuildArch:      noarch
Requires:       dkms gcc make kernel-devel
Requires(post): dkms kmod systemd
Requires(preun): dkms kmod
Recommends:     %{name}

%description dkms %{about}

This package has the module's source for DKMS, and sets up /dev/pinpool for the
group pinpool.

%prep
%setup -q

# "make install" builds what it installs.
%build

%install
export PINPOOL_NO_INSTALL=1 CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
make install DESTDIR=%{buildroot} PREFIX=%{_prefix} LIBDIR=%{_libdir}

%post libs -p /sbin/ldconfig

%postun libs -p /sbin/ldconfig

# A module that is already loaded stays, with its pools. A kernel that has no
# headers is not an error here, since DKMS builds for each one that gets them.
%post dkms
systemd-sysusers pinpool.conf
systemd-tmpfiles --create pinpool.conf || :
dkms add -q %{dkms_args} || :
for headers in /lib/modules/*/build; do
	[ -f "$headers/Makefile" ] || continue
	dkms install %{dkms_args} -k "$(basename "${headers%%/build}")" || :
done
if [ -S /run/udev/control ]; then
	udevadm control --reload || :
	modprobe pinpool || echo "pinpool did not load; run pinpool-stat --check" >&2
fi

%preun dkms
if [ "$1" = 0 ] && [ -S /run/udev/control ] && [ -d /sys/module/pinpool ]; then
	rmmod pinpool || echo "pinpool is in use, and stays loaded" >&2
fi
dkms remove -q %{dkms_args} --all || :

%files
%doc README.md CHANGELOG.md docs
%{_bindir}/pinpool-*
%{_prefix}/lib/systemd/system/pinpool*
%{_datadir}/bash-completion/completions/pinpool-*
%{_mandir}/man[18]/pinpool-*

%files libs
%license LICENSES/MIT
%{_libdir}/libpinpool.so.*

%files devel
%{_includedir}/pinpool.h
%{_includedir}/pinpool/
%{_includedir}/linux/pinpool.h
%{_libdir}/libpinpool.a
%{_libdir}/libpinpool.so
%{_libdir}/pkgconfig/pinpool.pc
%{_libdir}/cmake/pinpool/
%{_mandir}/man[37]/pinpool*

%files dkms
%license LICENSES/GPL-2.0
%{_usrsrc}/pinpool-%{version}/
%{_prefix}/lib/udev/rules.d/60-pinpool.rules
%{_prefix}/lib/{sysusers,tmpfiles,modules-load}.d/pinpool.conf
%config(noreplace) /etc/cdi/pinpool.yaml
