"""Takes OTLP from the network, and writes the files that every other command reads."""
