"""From a file or a server to cells."""
