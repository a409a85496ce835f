"""Photos and label maps in memory: classes, transforms, the input pipeline and task splits."""
