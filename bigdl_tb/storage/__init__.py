"""Where logs live: locations, and the back ends behind one small interface."""
