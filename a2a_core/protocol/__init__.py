"""A2A on the wire: the card, 1.0, 0.3 and REST. Only this folder has its names.

What a request may be:

- The body may be chunked, and may be UTF-8 or UTF-16. Its `Content-Type` may be JSON, absent, or
  curl's default form type. Any other gets 415.
- Field names may be in camelCase or snake_case. Unknown fields are ignored, and `null` counts as
  absent. An enum may be given as its number, and a 0.3 part needs no `kind`.
- `NaN` and `Infinity` are refused. Integers keep every digit.

Corner cases of replies:

- A lone surrogate, such as half of an emoji that was cut in two, is stored as it came. Replies have
  U+FFFD in its place.
- In 0.3 a data part must be an object, so any other value is wrapped as `{"value": ...}`, with
  `data_part_compat` in the part's metadata.
- `lastChunk` is set only on a value that the skill returns, since a generator's last chunk is not
  known in advance.
- A notification that is refused, and is not in a batch, gets its error with a null id.
- If all the calls of a batch get 403, 429 or 503, the batch has that HTTP status.
- In 1.0 an error's `data` is an array of details. In 0.3 it is one object with the keys of all. If
  the error comes before the method is known, `A2A-Version` decides the form, and the default is
  0.3.
- A refused 0.3 stream gets its error as an SSE event, because 0.3 clients expect that.
"""
