// SPDX-License-Identifier: MIT
/*
 * Copies a stream to another host with UCX. Each side registers its pool once,
 * and then sends or receives any buffer of it with that one registration.
 *
 *   cc ucx.c $(pkg-config --cflags --libs pinpool ucx)
 *   ./a.out receive 192.0.2.1 4000 >copy      on the host with that address
 *   ./a.out send 192.0.2.1 4000 <original     on another
 *
 * The receiver takes the first sender that connects, and nothing is encrypted.
 */
#include <err.h>
#include <netdb.h>
#include <pinpool.h>
#include <stdio.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define POOL_SIZE (16 << 20)
#define MESSAGE_SIZE (4 << 20)
#define IN_FLIGHT 3

static struct pinpool *pool;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h peer;
static ucs_status_t peer_status;
/* Gives each operation the pool's registration, so UCX makes no other. */
static ucp_request_param_t in_pool = { .op_attr_mask = UCP_OP_ATTR_FIELD_MEMH };

static void must(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(1, "cannot %s: %s", what, ucs_status_string(status));
}

static void start(void)
{
	/* The pool has a fixed size, so one registration covers it for good. */
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.size = POOL_SIZE,
		.max_size = POOL_SIZE,
		.title = "UCX example",
	};
	const ucp_params_t features = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
	};
	const ucp_worker_params_t defaults = {};
	ucp_mem_map_params_t range = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
			      UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.length = POOL_SIZE,
	};

	pool = pinpool_create(&opts);
	if (!pool)
		errx(1, "%s", pinpool_last_error());
	must(ucp_init(&features, NULL, &context), "start UCX");
	must(ucp_worker_create(context, &defaults, &worker), "make a worker");
	range.address = pinpool_base(pool);
	must(ucp_mem_map(context, &range, &in_pool.memh), "register the pool");
}

static void progress(void)
{
	must(peer_status, "reach the peer");
	if (!ucp_worker_progress(worker) && peer_status == UCS_OK)
		must(ucp_worker_wait(worker), "wait");
}

static void finish(ucs_status_ptr_t request, const char *what)
{
	if (!UCS_PTR_IS_PTR(request)) {
		must(UCS_PTR_STATUS(request), what);
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		progress();
	must(ucp_request_check_status(request), what);
	ucp_request_free(request);
}

static void note_failure(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	(void)arg;
	(void)ep;
	peer_status = status;
}

static void connect_with(ucp_ep_params_t params)
{
	params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
			     UCP_EP_PARAM_FIELD_ERR_HANDLER;
	params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
	params.err_handler.cb = note_failure;
	must(ucp_ep_create(worker, &params, &peer), "connect");
}

static void accept_first(ucp_conn_request_h request, void *listener)
{
	if (peer)
		ucp_listener_reject(*(ucp_listener_h *)listener, request);
	else
		connect_with((ucp_ep_params_t){
			.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
			.conn_request = request,
		});
}

static struct pinpool_buf *new_buffer(size_t size)
{
	struct pinpool_buf *buf = pinpool_alloc(pool, size);

	if (!buf)
		errx(1, "%s", pinpool_last_error());
	return buf;
}

/* Waits for the next message, and returns it in a buffer of its size. */
static struct pinpool_buf *receive(void)
{
	ucp_tag_message_h message;
	ucp_tag_recv_info_t info;
	struct pinpool_buf *buf;

	while (!(message = ucp_tag_probe_nb(worker, 0, 0, 1, &info)))
		progress();
	buf = new_buffer(info.length);
	finish(ucp_tag_msg_recv_nbx(worker, pinpool_data(buf), info.length,
				    message, &in_pool),
	       "receive");
	return buf;
}

/* An empty message ends the stream, and the receiver answers with another. */
static void send_stream(ucs_sock_addr_t address)
{
	ucs_status_ptr_t requests[IN_FLIGHT] = {};
	struct pinpool_buf *bufs[IN_FLIGHT] = {};
	size_t size;
	int i = 0;

	connect_with((ucp_ep_params_t){
		.field_mask = UCP_EP_PARAM_FIELD_FLAGS |
			      UCP_EP_PARAM_FIELD_SOCK_ADDR,
		.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
		.sockaddr = address,
	});
	do {
		/* A buffer must be held until UCX has finished sending it. */
		finish(requests[i], "send");
		pinpool_release(bufs[i]);
		bufs[i] = new_buffer(MESSAGE_SIZE);
		size = fread(pinpool_data(bufs[i]), 1, MESSAGE_SIZE, stdin);
		if (ferror(stdin))
			err(1, "cannot read");
		requests[i] = ucp_tag_send_nbx(peer, pinpool_data(bufs[i]),
					       size, 0, &in_pool);
		i = (i + 1) % IN_FLIGHT;
	} while (size);
	for (i = 0; i < IN_FLIGHT; i++) {
		finish(requests[i], "send");
		pinpool_release(bufs[i]);
	}
	pinpool_release(receive());
}

static void receive_stream(ucs_sock_addr_t address)
{
	ucp_listener_h listener;
	const ucp_listener_params_t params = {
		.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
			      UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
		.sockaddr = address,
		.conn_handler = { accept_first, &listener },
	};
	size_t size;

	must(ucp_listener_create(worker, &params, &listener), "listen");
	warnx("listening");
	do {
		struct pinpool_buf *buf = receive();

		size = pinpool_size(buf);
		if (fwrite(pinpool_data(buf), 1, size, stdout) != size ||
		    fflush(stdout))
			err(1, "cannot write");
		pinpool_release(buf);
	} while (size);
	finish(ucp_tag_send_nbx(peer, pinpool_base(pool), 0, 0, &in_pool),
	       "answer");
	/* The sender hangs up when it has the answer. */
	while (peer_status == UCS_OK)
		progress();
	ucp_listener_destroy(listener);
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	ucs_sock_addr_t address;
	int error;

	if (argc != 4 ||
	    (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0))
		errx(2, "usage: ucx send|receive RECEIVER'S-ADDRESS PORT");
	error = getaddrinfo(argv[2], argv[3], &hints, &found);
	if (error)
		errx(1, "%s port %s: %s", argv[2], argv[3],
		     gai_strerror(error));
	address = (ucs_sock_addr_t){ found->ai_addr, found->ai_addrlen };

	start();
	if (!strcmp(argv[1], "send"))
		send_stream(address);
	else
		receive_stream(address);

	ucp_worker_destroy(worker);
	/* The registration must end before the pool's memory does. */
	must(ucp_mem_unmap(context, in_pool.memh), "unregister the pool");
	ucp_cleanup(context);
	pinpool_close(pool);
	freeaddrinfo(found);
	return 0;
}
