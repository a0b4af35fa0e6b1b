"""The language models `nplm` and `elmo`."""
