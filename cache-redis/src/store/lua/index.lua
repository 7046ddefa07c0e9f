-- Adds entries to the index of a tag whose state the caller knows.
add_to_index(KEYS[1], ARGV, 1)
