-- What few calls have: media, billed tools, a discount, a doubt, or a tier, speed or region. It is
-- kept apart so that the tables of all calls stay narrow.
SELECT
    event_id, input_audio_tokens, cache_audio_read_tokens, output_audio_tokens, input_image_tokens,
    cache_image_read_tokens, output_image_tokens, web_searches, file_searches, also_billed,
    maybe_free, service_tier, speed, region, list_usd, price_certainty, price_advice
FROM all_events
WHERE coalesce(
        input_audio_tokens, cache_audio_read_tokens, output_audio_tokens, input_image_tokens,
        cache_image_read_tokens, output_image_tokens, web_searches, file_searches
    ) IS NOT NULL
    OR coalesce(also_billed, service_tier, speed, region, price_certainty, price_advice) IS NOT NULL
    OR maybe_free OR list_usd IS NOT NULL
