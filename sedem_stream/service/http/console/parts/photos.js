// Photos as the daemon takes them.

/** The daemon reads no other format. What the browser cannot read either, the daemon refuses. */
export async function asJpegOrPng(file) {
  if (["image/jpeg", "image/png", ""].includes(file.type)) return file;
  const image = await createImageBitmap(file).catch(() => null);
  if (!image) return file;
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas.convertToBlob();
}
