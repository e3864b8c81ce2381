"""The files that users bring: NIfTI scans and DICOM series."""
