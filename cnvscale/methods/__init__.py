"""The published methods. They take arrays and frames, open no file and import no Ray."""
