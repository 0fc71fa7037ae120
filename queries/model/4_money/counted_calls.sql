-- view. Those calls, each split into the counts that one rate applies to, as `counts` does in
-- core/prices/rates.py. `mix` says which of them it has, by the numbers of `Mix` there.
WITH whole AS (
    SELECT
        c.*, d.service_tier, d.speed, d.region, d.also_billed, d.maybe_free,
        greatest(
            0, c.input_tokens - coalesce(c.cache_read_tokens, 0) - coalesce(c.cache_write_tokens, 0)
        ) AS n_fresh,
        coalesce(c.cache_read_tokens, 0) AS n_reads,
        greatest(
            0, coalesce(c.cache_write_tokens, 0) - coalesce(c.cache_write_1h_tokens, 0)
        ) AS n_short_writes,
        coalesce(c.cache_write_1h_tokens, 0) AS n_long_writes,
        coalesce(d.input_audio_tokens, 0) AS all_audio,
        coalesce(d.cache_audio_read_tokens, 0) AS stated_audio_reads,
        least(coalesce(c.output_tokens, 0), coalesce(d.output_audio_tokens, 0)) AS n_audio_out,
        coalesce(d.input_image_tokens, 0) AS all_images,
        coalesce(d.cache_image_read_tokens, 0) AS stated_image_reads,
        coalesce(d.output_image_tokens, 0) AS stated_images_out,
        coalesce(d.web_searches, 0) AS n_web_searches,
        coalesce(d.file_searches, 0) AS n_file_searches
    FROM unstated_calls c
    LEFT JOIN billing_details d ON c.event_id = d.event_id
),
-- What does not fit in the fresh input must have come from the cache.
audio_reads AS (
    SELECT *, least(n_reads, greatest(stated_audio_reads, all_audio - n_fresh)) AS n_audio_reads
    FROM whole
),
audio AS (
    SELECT *, least(n_fresh, greatest(0, all_audio - n_audio_reads)) AS n_audio_in FROM audio_reads
),
image_reads AS (
    SELECT
        *,
        least(
            n_reads - n_audio_reads, greatest(stated_image_reads, all_images - n_fresh + n_audio_in)
        ) AS n_image_reads
    FROM audio
),
images AS (
    SELECT
        *,
        least(n_fresh - n_audio_in, greatest(0, all_images - n_image_reads)) AS n_images_in,
        least(coalesce(output_tokens, 0) - n_audio_out, stated_images_out) AS n_images_out
    FROM image_reads
)
SELECT
    * EXCLUDE (all_audio, stated_audio_reads, all_images, stated_image_reads, stated_images_out),
    CASE WHEN n_reads > n_audio_reads + n_image_reads THEN 1 ELSE 0 END
        + CASE WHEN n_short_writes > 0 THEN 2 ELSE 0 END
        + CASE WHEN n_long_writes > 0 THEN 4 ELSE 0 END
        + CASE WHEN n_audio_in > 0 THEN 8 ELSE 0 END
        + CASE WHEN n_audio_reads > 0 THEN 16 ELSE 0 END
        + CASE WHEN n_audio_out > 0 THEN 32 ELSE 0 END
        + CASE WHEN n_images_in > 0 THEN 64 ELSE 0 END
        + CASE WHEN n_image_reads > 0 THEN 128 ELSE 0 END
        + CASE WHEN n_images_out > 0 THEN 256 ELSE 0 END
        + CASE WHEN n_web_searches > 0 THEN 512 ELSE 0 END
        + CASE WHEN n_file_searches > 0 THEN 1024 ELSE 0 END
        + CASE WHEN n_short_writes > 0 AND cache_write_1h_tokens IS NULL THEN 2048 ELSE 0 END
        + CASE WHEN also_billed <> '' THEN 4096 ELSE 0 END
        + CASE WHEN maybe_free THEN 8192 ELSE 0 END AS mix
FROM images
