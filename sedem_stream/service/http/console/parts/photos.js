// Photos as the daemon takes them.

/** Convert any other format to PNG. A file that the browser cannot read is left for the daemon. */
export async function asJpegOrPng(file) {
  if (["image/jpeg", "image/png", ""].includes(file.type)) return file;
  const image = await createImageBitmap(file).catch(() => null);
  if (!image) return file;
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas.convertToBlob();
}
