-- Each file that was read, with the traits of its format. Later stages ask these, and never its name.
SELECT s.*, f.* EXCLUDE (format) FROM files s LEFT JOIN formats f ON s.format = f.format
