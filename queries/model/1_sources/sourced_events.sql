-- view. Every event, with the traits of its format.
SELECT e.*, f.* EXCLUDE (format) FROM all_events e LEFT JOIN read_formats f ON e.format = f.format
