-- view. Those calls, each with its price at its own time, rounded up to a nano-dollar as the ledger does.
-- price_usd, list_usd: the price after and before any discount
-- price_certainty, price_advice: null where the price is sure; an advice alone is a note
-- input_usd, cache_read_usd, cache_write_usd, output_usd, requests_usd: these add up to price_usd
-- input_rate, cache_read_rate, cache_write_rate, cache_write_1h_rate: per million, before `discount`
WITH micro_usd AS (
    SELECT
        c.*, r.source AS price_source, r.certainty, r.advice, r.discount, r.input AS input_rate,
        r.cache_read AS cache_read_rate, r.cache_write AS cache_write_rate,
        r.cache_write_1h AS cache_write_1h_rate,
        at_rate(c.n_fresh - c.n_audio_in - c.n_images_in, r.input)
            + at_rate(c.n_audio_in, r.input_audio)
            + at_rate(c.n_images_in, r.input_image) AS for_input,
        at_rate(c.n_reads - c.n_audio_reads - c.n_image_reads, r.cache_read)
            + at_rate(c.n_audio_reads, r.cache_audio_read)
            + at_rate(c.n_image_reads, r.cache_image_read) AS for_reads,
        at_rate(c.n_short_writes, r.cache_write)
            + at_rate(c.n_long_writes, r.cache_write_1h) AS for_writes,
        at_rate(c.output_tokens - c.n_audio_out - c.n_images_out, r.output)
            + at_rate(c.n_audio_out, r.output_audio)
            + at_rate(c.n_images_out, r.output_image) AS for_output,
        at_rate(c.n_web_searches * 1000, r.web_search)
            + at_rate(c.n_file_searches * 1000, r.file_search)
            + at_rate(
                CASE WHEN r.per_call_usd > 0 THEN c.calls * 1000000 ELSE 0 END, r.per_call_usd
            ) AS for_requests
    FROM counted_calls c
    LEFT JOIN rates r
        ON c.model = r.model AND coalesce(c.provider, '') = r.provider AND c.mix = r.mix
            AND coalesce(c.service_tier, '') = r.service_tier AND coalesce(c.speed, '') = r.speed
            AND coalesce(c.region, '') = r.region
            AND c.input_tokens >= r.from_tokens AND c.input_tokens < r.until_tokens
            AND coalesce(
                c.time_ns >= r.from_ns AND c.time_ns < r.until_ns
                    AND c.time_ns // 1000000000 % 86400 >= r.from_second
                    AND c.time_ns // 1000000000 % 86400 < r.until_second,
                r.timeless
            )
),
-- Each kind's amount is a difference of rounded running sums, so that the kinds add up exactly.
running AS (
    SELECT
        *,
        rounded_up(for_input) AS to_input,
        rounded_up(for_input + for_reads) AS to_reads,
        rounded_up(for_input + for_reads + for_writes) AS to_writes,
        rounded_up(for_input + for_reads + for_writes + for_output) AS to_output,
        CASE WHEN price_source IS NOT NULL THEN
            rounded_up(for_input + for_reads + for_writes + for_output + for_requests)
        END AS list_usd
    FROM micro_usd
),
charged AS (
    SELECT
        *, discounted(to_input, discount) AS paid_input, discounted(to_reads, discount) AS paid_reads,
        discounted(to_writes, discount) AS paid_writes, discounted(to_output, discount) AS paid_output,
        discounted(list_usd, discount) AS price_usd
    FROM running
)
SELECT
    * EXCLUDE (
        certainty, advice, for_input, for_reads, for_writes, for_output, for_requests, to_input,
        to_reads, to_writes, to_output, paid_input, paid_reads, paid_writes, paid_output
    ),
    CASE WHEN list_usd IS NOT NULL THEN certainty END AS price_certainty,
    CASE WHEN list_usd IS NOT NULL THEN advice END AS price_advice,
    CASE WHEN list_usd IS NOT NULL THEN paid_input END AS input_usd,
    CASE WHEN list_usd IS NOT NULL THEN paid_reads - paid_input END AS cache_read_usd,
    CASE WHEN list_usd IS NOT NULL THEN paid_writes - paid_reads END AS cache_write_usd,
    CASE WHEN list_usd IS NOT NULL THEN paid_output - paid_writes END AS output_usd,
    price_usd - paid_output AS requests_usd
FROM charged
