/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM pinpool

#if !defined(PINPOOL_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define PINPOOL_TRACE_H

#include <linux/tracepoint.h>

#include "pinpool.h"

/* clang-format off */
TRACE_EVENT(pinpool_grow,
	    TP_PROTO(const struct pinpool_pool *pool, u64 from, u64 to,
		     int error, u64 cause),
	    TP_ARGS(pool, from, to, error, cause),
	    TP_STRUCT__entry(__field(u64, pool)
			     __field(u64, from)
			     __field(u64, to)
			     __field(int, error)
			     __field(u32, cause)),
	    TP_fast_assign(__entry->pool = pool->node.id;
			   __entry->from = from;
			   __entry->to = to;
			   __entry->error = error;
			   __entry->cause = cause;),
	    TP_printk("pool=%llu from=%llu to=%llu error=%d cause=%u",
		      __entry->pool, __entry->from, __entry->to,
		      __entry->error, __entry->cause));

DECLARE_EVENT_CLASS(pinpool_buffer,
		    TP_PROTO(const struct pinpool_pool *pool,
			     const struct pinpool_buffer *buffer),
		    TP_ARGS(pool, buffer),
		    TP_STRUCT__entry(__field(u64, pool)
				     __field(u64, buffer)
				     __field(u64, offset)
				     __field(u64, length)),
		    TP_fast_assign(__entry->pool = pool->node.id;
				   __entry->buffer = buffer->node.id;
				   __entry->offset = buffer->range.start;
				   __entry->length = buffer->length;),
		    TP_printk("pool=%llu buffer=%llu offset=%llu length=%llu",
			      __entry->pool, __entry->buffer, __entry->offset,
			      __entry->length));

DEFINE_EVENT(pinpool_buffer, pinpool_alloc,
	     TP_PROTO(const struct pinpool_pool *pool,
		      const struct pinpool_buffer *buffer),
	     TP_ARGS(pool, buffer));

DEFINE_EVENT(pinpool_buffer, pinpool_free,
	     TP_PROTO(const struct pinpool_pool *pool,
		      const struct pinpool_buffer *buffer),
	     TP_ARGS(pool, buffer));

TRACE_EVENT(pinpool_member_exit,
	    TP_PROTO(const struct pinpool_member *member, bool died),
	    TP_ARGS(member, died),
	    TP_STRUCT__entry(__field(u64, pool)
			     __field(u64, member)
			     __field(u64, bytes)
			     __field(pid_t, pid)
			     __field(int, status)
			     __field(bool, died)),
	    TP_fast_assign(__entry->pool = member->pool->node.id;
			   __entry->member = member->node.id;
			   __entry->bytes = member->bytes;
			   __entry->pid = pid_nr(member->process);
			   __entry->status = member->exit_status;
			   __entry->died = died;),
	    TP_printk("pool=%llu member=%llu pid=%d died=%d status=%d bytes=%llu",
		      __entry->pool, __entry->member, __entry->pid,
		      __entry->died, __entry->status, __entry->bytes));
/* clang-format on */

#endif /* PINPOOL_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
