-- How often each code refused a dispatch or a model call, or denied a tool call.
SELECT kind, code, count(*) AS refusals, count(DISTINCT agent) AS agents
FROM refusals
GROUP BY kind, code
ORDER BY 3 DESC, kind, code
