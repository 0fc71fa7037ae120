-- The formats that the events have. A trait that none has then costs a query nothing.
SELECT f.* FROM formats f SEMI JOIN (SELECT DISTINCT format FROM all_events) e ON f.format = e.format
