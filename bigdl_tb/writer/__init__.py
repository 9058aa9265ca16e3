"""One engine that writes event files, and its front ends."""
