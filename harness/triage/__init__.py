"""From a failing case to a finding: shrinking, grouping, known failures and replay."""
