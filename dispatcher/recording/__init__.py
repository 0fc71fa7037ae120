"""What a tree leaves behind: records, live spans and durable tasks."""
