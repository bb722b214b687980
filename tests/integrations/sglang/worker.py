# SPDX-License-Identifier: MIT
"""One rank of SGLang without its model: real pools on the CPU, and the real cache controller."""

import threading

import torch
from servers import manual_settings
from sglang.srt.managers.cache_controller import HiCacheController
from sglang.srt.mem_cache.allocator.paged import PagedTokenToKVPoolAllocator
from sglang.srt.mem_cache.memory_pool import MHATokenToKVPool, MLATokenToKVPool
from sglang.srt.mem_cache.pool_host.mha import MHATokenToKVPoolHost
from sglang.srt.mem_cache.pool_host.mla import MLATokenToKVPoolHost
from sglang.srt.mem_cache.utils import get_storage_hash_str
from sglang.srt.runtime_context import get_context, get_parallel
from support import PATIENCE, noise

PAGE, TOKENS, LAYERS = 16, 1024, 3

torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
get_context().override_server_args().install()


def make_pools(attention="mha", layout="page_first", dtype=torch.bfloat16):
    """A device pool, and the host pool behind it."""
    geometry = {"device_capacity_tokens": TOKENS, "start_layer": 0, "end_layer": LAYERS}
    if attention == "mha":
        device = MHATokenToKVPool(
            TOKENS, PAGE, dtype, 2, 64, LAYERS, "cpu", False, enable_alt_stream=False
        )
        kind = MHATokenToKVPoolHost
    else:
        device = MLATokenToKVPool(TOKENS, PAGE, dtype, 128, 32, LAYERS, "cpu", False)
        kind, geometry["target_layer_num"] = MLATokenToKVPoolHost, LAYERS
    info = device.get_device_pool_infos()[0].buffer_info
    return device, kind(info, 2, 0, PAGE, layout, pin_memory=False, **geometry)


def write_page(pool, slot, seed):
    """Fills a page with seeded noise, by SGLang's own idea of where a page lies."""
    flat = pool.get_dummy_flat_data_page()
    flat.view(torch.uint8).numpy()[:] = list(noise(flat.nbytes, seed))
    pool.set_from_flat_data_page(int(slot), flat)
    return read_page(pool, slot)


def read_page(pool, slot):
    return pool.get_data_page(int(slot)).view(torch.uint8).numpy().tobytes()


class Worker:
    def __init__(self, size="16M", model="tiny", rank=0, ranks=1, extra=None, **pools):
        settings = manual_settings("SGLang", size) | (extra or {})
        place = {"tp_rank": rank, "tp_size": ranks, "pp_rank": 0, "attn_dcp_rank": 0}
        place |= {"attn_tp_rank": rank, "attn_tp_size": ranks, "moe_tp_size": ranks}
        with get_parallel().override(**place):
            device, self.pool = make_pools(**pools)
            self.controller = HiCacheController(
                PagedTokenToKVPoolAllocator(TOKENS, PAGE, device.dtype, "cpu", device, False),
                self.pool,
                PAGE,
                None,
                threading.Event(),
                io_backend="direct",
                storage_backend="dynamic",
                model_name=model,
                storage_backend_extra_config=settings,
            )
        self.backend = self.controller.storage_backend

    def _take_pages(self, count):
        """Slots of pages that are not in order in the pool."""
        return self.pool.alloc(count * PAGE).view(count, PAGE).flip(0).flatten()

    def back_up(self, tokens):
        """Makes up the pages of the tokens, and stores them. Returns those that were stored."""
        keys = get_storage_hash_str(tokens, None, page_size=PAGE)
        slots = self._take_pages(len(keys))
        pages = [write_page(self.pool, s, key) for s, key in zip(slots[::PAGE], keys, strict=True)]
        self.controller.write_storage(slots, tokens, keys)
        stored = self.controller.ack_backup_queue.get(timeout=PATIENCE).completed_tokens
        self.pool.free(slots)
        return pages[: stored // PAGE]

    def prefetch(self, tokens):
        """The pages of the longest stored prefix. It takes the steps that the scheduler takes."""
        self.pool.kv_buffer.zero_()
        self.controller.prefetch("request", tokens)
        operation = self.controller.prefetch_hit_queue.get(timeout=PATIENCE)
        if not operation.hash_value:
            return []
        slots = operation.host_indices = self._take_pages(len(operation.hash_value))
        self.controller.prefetch_buffer.put(operation)
        loaded = 0
        while not (ack := self.controller.ack_prefetch_queue.get(timeout=PATIENCE)).completed_req:
            loaded = ack.completed_tokens
        pages = [read_page(self.pool, slot) for slot in slots[:loaded:PAGE]]
        self.pool.free(slots)
        return pages
