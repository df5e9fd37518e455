"""A folder of photos, stamped, protected and checked in one resumable run. docs/batch.md is its manual."""
