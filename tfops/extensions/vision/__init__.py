"""The ops for images, volumes and boxes that TensorFlow lacks. Channels come first."""
