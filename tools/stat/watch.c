// SPDX-License-Identifier: MIT
/* --watch: a screen that is redrawn, or into a pipe one report after another. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "output.h"
#include "text.h"

/* The alternate screen, with no cursor. */
#define ENTER_SCREEN "\033[?1049h\033[?25l"
#define LEAVE_SCREEN "\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"

static struct termios saved_modes;
static bool on_screen, reading_keys;

static void enter_screen(void)
{
	reading_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() &&
		       !tcgetattr(STDIN_FILENO, &saved_modes);
	if (reading_keys) {
		struct termios modes = saved_modes;

		modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
		modes.c_cc[VMIN] = 1;
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	}
	fputs(ENTER_SCREEN, stdout);
	on_screen = true;
}

static void leave_screen(void)
{
	if (!on_screen)
		return;
	fputs(LEAVE_SCREEN, stdout);
	fflush(stdout);
	if (reading_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &saved_modes);
	on_screen = false;
}

static char *compose(struct report *report, const struct output *output,
		     struct screen screen, uint64_t interval_ms)
{
	struct output fitted = *output;
	time_t now = time(NULL);
	char clock[16], *frame;
	size_t size, i;
	FILE *out = must(open_memstream(&frame, &size));

	report_fill(report);
	strftime(clock, sizeof(clock), "%T", localtime(&now));
	fprintf(out, "%s  every %s, q quits\n", clock, HUMAN_TIME(interval_ms));
	for (i = 0; i < report->found.note_count; i++) {
		put_escaped(out, report->found.notes[i]);
		fputc('\n', out);
	}
	fitted.rows = MAX((long)screen.rows - 1 - (long)i, 1);
	fitted.style.width = screen.columns;
	print_text(report, &fitted, out);
	report_clear(report);
	return must(fclose(out) ? NULL : frame);
}

/* How many bytes of @line fit in @columns. */
static int fitting(const char *line, int columns)
{
	const char *end = line;
	mbstate_t state = { 0 };

	while (*end) {
		wchar_t wide;
		ssize_t len = (ssize_t)mbrtowc(&wide, end, MB_CUR_MAX, &state);

		if (len < 0)
			break;
		columns -= wcwidth(wide);
		if (columns < 0)
			break;
		end += len;
	}
	return (int)(end - line);
}

/* Line over line: clearing the screen first would flicker. */
static void draw(char *frame, struct screen screen)
{
	unsigned int row;

	fputs(HOME, stdout);
	for (row = 0; row < screen.rows && frame && *frame; row++) {
		const char *line = strsep(&frame, "\n");

		printf("%s%.*s" ERASE_LINE, row ? "\n" : "",
		       fitting(line, (int)screen.columns), line);
	}
	if (row < screen.rows)
		fputs("\n" ERASE_BELOW, stdout);
}

static int open_signals(void)
{
	static const int handled[] = { SIGINT,	SIGTERM, SIGHUP,
				       SIGQUIT, SIGTSTP, SIGWINCH };
	sigset_t set;
	size_t i;
	int fd;

	sigemptyset(&set);
	for (i = 0; i < PP_ARRAY_SIZE(handled); i++)
		sigaddset(&set, handled[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	fd = signalfd(-1, &set, SFD_CLOEXEC);
	if (fd < 0)
		die("cannot wait for signals: %m");
	return fd;
}

/* Returns whether to go on. Any key but 'q' redraws at once. */
static bool wait_on_screen(int signals, uint64_t interval_ms)
{
	struct pollfd fds[] = {
		{ .fd = signals, .events = POLLIN },
		{ .fd = reading_keys ? STDIN_FILENO : -1, .events = POLLIN },
	};
	struct signalfd_siginfo signal;
	char key;

	poll(fds, PP_ARRAY_SIZE(fds), (int)interval_ms);
	if (fds[1].revents)
		return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' &&
		       key != 'Q';
	if (!fds[0].revents || read(signals, &signal, sizeof(signal)) < 0)
		return true;
	if (signal.ssi_signo != SIGTSTP)
		return signal.ssi_signo == SIGWINCH;
	leave_screen();
	raise(SIGSTOP);
	enter_screen();
	return true;
}

static void watch_on_screen(struct report *report, const struct output *output,
			    uint64_t interval_ms)
{
	int signals = open_signals();

	atexit(leave_screen);
	enter_screen();
	do {
		struct screen screen = screen_of(STDOUT_FILENO);
		char *frame;

		/* Erasing after a full line would take its last character. */
		screen.columns--;
		frame = compose(report, output, screen, interval_ms);
		draw(frame, screen);
		free(frame);
	} while (!fflush(stdout) && wait_on_screen(signals, interval_ms));
	leave_screen();
	close(signals);
}

int watch(struct report *report, const struct output *output,
	  uint64_t interval_ms)
{
	if (output->format == OUTPUT_TEXT && !output->style.raw &&
	    can_redraw(STDOUT_FILENO)) {
		watch_on_screen(report, output, interval_ms);
		return EXIT_SUCCESS;
	}
	for (;;) {
		show_once(report, output);
		if (output->format == OUTPUT_TEXT)
			putchar('\n');
		if (fflush(stdout))
			return EXIT_FAILURE;
		poll(NULL, 0, (int)interval_ms);
	}
}
