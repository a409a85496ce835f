"""One reader for each format. A reader lists pairs and classes, and decodes nothing."""
