"""The CPU kernels that one dense decoder needs, without speculative decoding or sliding windows."""

import torch
from torch.nn.functional import scaled_dot_product_attention


def kernel(function):
    setattr(torch.ops._C, function.__name__, function)


def spans(states, starts):
    """Each request's row in the batch, its row in the runner's state, and its tokens."""
    starts = starts.tolist()
    return [(row, state, starts[row], starts[row + 1]) for row, state in enumerate(states.tolist())]


@kernel
def init_cpu_memory_env(nodes):
    pass


@kernel
def get_scheduler_metadata(*_):
    pass


@kernel
def prepare_prefill_inputs_cpu(ids, ahead, states, starts, tokens, prompt_len, computed):
    for _, state, start, end in spans(states, starts):
        if (done := int(computed[state])) < prompt_len[state]:
            ids[start:end] = tokens[state, done : done + end - start]


@kernel
def prepare_pos_seq_lens_cpu(states, starts, computed, positions, lengths):
    lengths.zero_()
    for row, state, start, end in spans(states, starts):
        done = int(computed[state])
        lengths[row] = done + end - start
        positions[start:end] = torch.arange(done, done + end - start)


@kernel
def combine_sampled_and_draft_tokens_cpu(ids, states, last, starts, lengths, prompt_len, *_):
    for row, state, _, end in spans(states, starts):
        if lengths[row] > prompt_len[state]:
            ids[end - 1] = int(last[state])
    return starts[1 : len(states) + 1].long() - 1


@kernel
def post_update_cpu(states, computed, last, counts, sampled, kept, rejected, starts, tokens, total):
    for row, state, start, end in spans(states, starts):
        if state < 0:
            continue
        for token in sampled[row, : kept[row]].tolist():
            last[state] = tokens[state, total[state]] = token
            total[state] += 1
            if counts is not None:
                counts[state, token] += 1
        computed[state] += end - start - rejected[row]


@kernel
def gather_block_table_cpu(table, output, states, blocks, _):
    for row, state in enumerate(states.tolist()):
        output[row, : blocks[state]] = table[state, : blocks[state]]


@kernel
def compute_slot_mapping_cpu(table, slots, states, starts, positions, size, enabled, pad):
    slots.fill_(pad)
    for _, state, start, end in spans(states, starts):
        at = positions[start:end]
        slots[start:end] = table[state, at // size] * size + at % size


@kernel
def gumbel_sample_cpu(logits, states, temperatures, seeds, positions, scale, *_):
    chosen = []
    for row, state, position in zip(
        logits.float(), states.tolist(), positions.tolist(), strict=False
    ):
        if temperature := float(temperatures[state]):
            random = torch.Generator().manual_seed(hash((int(seeds[state]), position)))
            noise = torch.empty_like(row).exponential_(generator=random).log()
            row = row / (temperature if scale else 1) - noise
        chosen.append(row.argmax())
    return torch.stack(chosen)


@kernel
def cpu_attn_reshape_and_cache(key, value, keys, values, slots, *_):
    size = keys.shape[2]
    keys[slots // size, :, slots % size] = key[: len(slots)]
    values[slots // size, :, slots % size] = value[: len(slots)]


@kernel
def cpu_attention_with_kv_cache(
    query, keys, values, output, starts, lengths, scale, causal, alibi, window, table, *_
):
    for row, length, start, end in spans(lengths[: len(starts) - 1], starts):
        blocks = table[row, : -(-length // keys.shape[2])]
        key, value = (
            c[blocks].transpose(0, 1).flatten(1, 2)[None, :, :length] for c in (keys, values)
        )
        seen = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
        mixed = scaled_dot_product_attention(
            query[None, start:end].transpose(1, 2), key, value, seen, scale=scale, enable_gqa=True
        )
        output[start:end] = mixed[0].transpose(0, 1)
