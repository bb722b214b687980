// SPDX-License-Identifier: MIT
/* Is the module installed, loadable, loaded and current? */
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "check.h"
#include "module.h"

#define SECURE_BOOT_VARIABLE \
	"/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define DKMS_SOURCE "/usr/src/pinpool-" PINPOOL_BUILD_VERSION
#define DKMS_NAME "pinpool/" PINPOOL_BUILD_VERSION
#define DKMS_KEY "/var/lib/dkms/mok.pub"
#define UBUNTU_KEY "/var/lib/shim-signed/mok/MOK.der"

static bool has_headers(const char *release)
{
	char *path = format("/lib/modules/%s/build/Makefile", release);
	bool found = exists(path);

	free(path);
	return found;
}

static void remedy_install(struct checkup *checkup, const char *release)
{
	bool debian = !strcmp(package_manager(), "apt-get");
	char *headers = has_headers(release) ? format("%s", "") :
					       format("%s%s install %s-%s && ",
						      sudo(), package_manager(),
						      debian ? "linux-headers" :
							       "kernel-devel",
						      release);

	if (exists(DKMS_SOURCE))
		remedy(checkup, "%s%sdkms install " DKMS_NAME, headers, sudo());
	else
		remedy(checkup, "%s%smake install  # in pinpool's source",
		       headers, sudo());
	free(headers);
}

static void check_installed(struct checkup *checkup,
			    const struct module_file *file, const char *release)
{
	checkup->check = "installed";
	if (*file->path) {
		finding(checkup, VERDICT_OK, "%s", file->path);
		return;
	}
	remedy_install(checkup, release);
	if (module_is_loaded())
		finding(checkup, VERDICT_WARN,
			"no module file for Linux %s: unless this is a container, it will be gone after a reboot",
			release);
	else
		finding(checkup, VERDICT_FAIL, "no module for Linux %s",
			release);
}

/* Four bytes of attributes come before the value. */
static bool secure_boot_is_on(void)
{
	char variable[8];

	return pp_read_text(variable, sizeof(variable), SECURE_BOOT_VARIABLE) ==
		       5 &&
	       variable[4] == 1;
}

static bool signatures_are_required(void)
{
	const char *lockdown = READ_LINE("/sys/kernel/security/lockdown");

	if (*READ_LINE("/sys/module/module/parameters/sig_enforce") == 'Y')
		return true;
	/* Distributions' kernels lock down under Secure Boot. */
	return *lockdown ? !strstr(lockdown, "[none]") : secure_boot_is_on();
}

/* Only root is shown the kernel's own keys. */
static bool key_is_enrolled(const char *signer)
{
	FILE *keys = fopen("/proc/keys", "re");
	char line[PROC_TEXT_MAX];
	bool found = false;

	if (!keys)
		return false;
	while (*signer && !found && fgets(line, sizeof(line), keys))
		found = strstr(line, " asymmetri") && strstr(line, signer);
	fclose(keys);
	return found;
}

static void check_signature(struct checkup *checkup,
			    const struct module_file *file)
{
	bool required = signatures_are_required();

	checkup->check = "secure-boot";
	finding(checkup, VERDICT_OK, "%s, and the kernel loads %s modules",
		secure_boot_is_on() ? "on" : "off",
		required ? "only signed" : "unsigned");
	if (!*file->path)
		return;
	checkup->check = "signed";
	if (!file->is_signed && required) {
		remedy(checkup,
		       "%sdkms build --force " DKMS_NAME
		       " && %sdkms install --force " DKMS_NAME,
		       sudo(), sudo());
		finding(checkup, VERDICT_FAIL,
			"no, and this kernel requires it; DKMS signs what it builds");
	} else if (!file->is_signed) {
		finding(checkup, VERDICT_OK, "no, and it need not be");
	} else if (!required || module_is_loaded() ||
		   key_is_enrolled(file->signer)) {
		finding(checkup, VERDICT_OK, "by %s",
			*file->signer ? file->signer : "an unnamed key");
	} else {
		remedy(checkup,
		       "%smokutil --import %s  # then reboot, and confirm on the console",
		       sudo(), exists(UBUNTU_KEY) ? UBUNTU_KEY : DKMS_KEY);
		finding(checkup, geteuid() ? VERDICT_WARN : VERDICT_FAIL,
			"by %s, which %s", file->signer,
			geteuid() ? "may not be enrolled; root can tell" :
				    "is not enrolled");
	}
}

static void check_version(struct checkup *checkup,
			  const struct module_file *file)
{
	const char *version = READ_LINE(MODULE_DIR "/version");
	const char *source = READ_LINE(MODULE_DIR "/srcversion");

	checkup->check = "version";
	remedy(checkup,
	       "%spinpool-ctl unload-module && %spinpool-ctl load-module",
	       sudo(), sudo());
	if (*file->path && strcmp(version, file->version) != 0)
		finding(checkup, VERDICT_WARN,
			"%s is loaded, but %s is installed", version,
			file->version);
	else if (*file->path && strcmp(source, file->srcversion) != 0)
		finding(checkup, VERDICT_WARN,
			"the loaded %s is another build than the installed one",
			version);
	else
		finding(checkup, VERDICT_OK, "module %s, tools %s", version,
			PINPOOL_BUILD_VERSION);
}

static void check_loaded(struct checkup *checkup,
			 const struct module_file *file)
{
	checkup->check = "loaded";
	if (module_is_loaded()) {
		finding(checkup, VERDICT_OK, "yes");
		check_version(checkup, file);
	} else if (*READ_LINE("/proc/sys/kernel/modules_disabled") == '1') {
		remedy(checkup,
		       "echo pinpool | %stee /etc/modules-load.d/pinpool.conf  # then reboot",
		       sudo());
		finding(checkup, VERDICT_FAIL,
			"no, and kernel.modules_disabled forbids it until the next boot");
	} else {
		remedy(checkup, "%spinpool-ctl load-module", sudo());
		finding(checkup, VERDICT_FAIL, "no, so programs use memfd");
	}
}

void check_module(struct checkup *checkup)
{
	const char *backend = getenv("PINPOOL_BACKEND");
	struct module_file file;
	struct utsname kernel;

	if (backend && !strcmp(backend, "memfd") && !module_is_loaded()) {
		checkup->check = "loaded";
		finding(checkup, VERDICT_OK,
			"no, and PINPOOL_BACKEND=memfd does not need it");
		return;
	}
	if (!exists("/proc/modules") && !module_is_loaded()) {
		checkup->check = "loaded";
		remedy(checkup,
		       "export PINPOOL_BACKEND=memfd  # or boot a kernel that has CONFIG_MODULES");
		finding(checkup, VERDICT_FAIL,
			"this kernel cannot load modules: memfd works, without limits, locks or events, and persistence needs pinpool-ctl keep");
		return;
	}
	uname(&kernel);
	module_describe(&file);
	check_installed(checkup, &file, kernel.release);
	check_signature(checkup, &file);
	check_loaded(checkup, &file);
}
